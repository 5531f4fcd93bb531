# Runs Windows Node with these arguments in the checkout, in a Wine prefix that ends with it.
set -euo pipefail
# Whoever removes $HOME must not see what is mounted in it.
[ "${MOUNTS:-}" = own ] || MOUNTS=own exec unshare --mount bash "$0" "$@"
export WINEPREFIX=$HOME/prefix WINEDEBUG=-all WINEDLLOVERRIDES='winedbg.exe,winemenubuilder.exe=' USER='Zoë Doe'
export WINEPATH='C:\Program Files\nodejs;C:\Program Files\Git\bin' TMPDIR=$HOME
c=$WINEPREFIX/drive_c
projects="$c/users/$USER/My projects"

mkdir -p "$WINEPREFIX/dosdevices" "$c/Program Files" "$projects"
cp "$TEMPLATE"/{*.reg,.update-timestamp} "$WINEPREFIX"
cp -a "$TEMPLATE/drive_c/users" "$c"
ln -s "$c" "$WINEPREFIX/dosdevices/c:"
# Mounts, since Wine follows a link to a path that is on no drive.
place() { mkdir "$2" && mount --rbind "$1" "$2"; }
place "$TEMPLATE/drive_c/windows" "$c/windows"
place "$CONDA" "$c/Program Files/nodejs"
place "$GIT" "$c/Program Files/Git"
place "$PWD" "$projects/checkout"
# Node looks here for the Windows builds that the checkout's own node_modules lacks.
place "$PACKAGES/node_modules" "$projects/node_modules"
cd "$projects/checkout"

trap '/usr/lib/wine/wineserver --kill; /usr/lib/wine/wineserver --wait' EXIT
# Windows Node cannot write to a Unix pipe.
: >"$HOME/output"
# With random addresses, about one program in 2,500 fails to start.
setarch -R /usr/lib/wine/wine64 'C:\Program Files\nodejs\node.exe' "$@" </dev/null >>"$HOME/output" 2>&1 &
tail --follow --lines +1 --sleep-interval 0.2 --pid $! "$HOME/output"
wait $!
