"""Tiny wheels, for a wheelhouse."""

import zipfile


def make_wheel(folder, name, version, requires=(), files=None):
    information = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        **(files or {f"{name}.py": ""}),
        f"{information}/METADATA": metadata + "".join(f"Requires-Dist: {item}\n" for item in requires),
        f"{information}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
        wheel.writestr(
            f"{information}/RECORD", "".join(f"{member},,\n" for member in (*files, f"{information}/RECORD"))
        )
    return path
