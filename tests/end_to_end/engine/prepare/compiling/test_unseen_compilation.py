"""A torch whose compile commands deepspeed-ci cannot see must never give a stale op."""

from support.repositories import edit, write

HOOK = "_write_ninja_file_and_compile_objects"
# Like torch's, it compiles through a function of its module, and leaves the link to setuptools.
CPP_EXTENSION = """
    import os, subprocess, sysconfig
    from setuptools.command.build_ext import build_ext

    def compile_objects(sources, objects, cflags, post_cflags):
        for source, output in zip(sources, objects):
            subprocess.run(["c++", *cflags, "-c", source, "-o", output], check=True)

    class BuildExtension(build_ext):
        def build_extensions(self):
            def compile(sources, output_dir, include_dirs, **_):
                os.makedirs(output_dir, exist_ok=True)
                objects = [f"{output_dir}/{os.path.basename(source)}.o" for source in sources]
                flags = ["-fPIC", *(f"-I{path}" for path in (*include_dirs, sysconfig.get_path("include")))]
                compile_objects(sources=sources, objects=objects, cflags=flags, post_cflags=[])
                return objects

            self.compiler.compile = compile
            super().build_extensions()
"""


def use_torch(checkout, cpp_extension):
    empty = dict.fromkeys(["torch/__init__.py", "torch/utils/__init__.py"], "")
    write(checkout, {**empty, "torch/utils/cpp_extension.py": cpp_extension})
    imported = "from torch.utils.cpp_extension import BuildExtension\n"
    edit(checkout / "setup.py", "setup(\n", imported + "setup(cmdclass={'build_ext': BuildExtension},\n")


def test_a_torch_without_the_patched_function_stops_the_job(rig, checkout):
    use_torch(checkout, CPP_EXTENSION)
    cause = rig.run("mini_ops", "--ops", "beta").red().cause
    assert f"torch.utils.cpp_extension.{HOOK} is missing" in cause["message"]


def test_an_op_that_torch_compiles_past_the_patch_is_never_reused(rig, checkout):
    use_torch(checkout, f"{CPP_EXTENSION}\n    {HOOK} = compile_objects\n")
    first = rig.run("mini_ops", "--ops", "beta").green()
    assert "beta: 105" in first.output and "beta_op links code that has no compile command" in first.notes
    write(checkout, {"csrc/beta.cpp": "garbage"})
    assert "csrc/beta.cpp" in rig.run("mini_ops", "--ops", "beta").red().cause["message"]
