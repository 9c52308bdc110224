# shellcheck shell=bash
# Sourced by the other scripts.

# make_venv FOLDER REQUIREMENTS...: makes FOLDER a virtual environment that holds what the files
# list. It does nothing if that has been done and they have not changed since.
make_venv() {
    local folder=$1
    shift
    if cat "$@" | cmp -s - "$folder/requirements.txt" && [ -x "$folder/bin/python" ]; then
        return
    fi
    echo "Installing $* into $folder" >&2
    python3 -m venv --clear "$folder"
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check -r <(cat "$@") >&2
    cat "$@" >"$folder/requirements.txt"
}
