# Makes in $1 the Wine prefix from which each run takes its own.
set -euo pipefail
export WINEPREFIX=$1 HOME=$1 WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LANG=C.UTF-8
export USER='Zoë Doe'
mkdir "$1"
cd "$1"
/usr/lib/wine/wine64 wineboot --init 2>/dev/null
/usr/lib/wine/wine64 winecfg -v win10
/usr/lib/wine/wineserver --wait
echo disable >.update-timestamp
# Its drive Z: is a link to /, which a formatter or an editor would follow. Each run makes its own drives.
rm -r dosdevices

# Rust programs, such as ripgrep, take their random numbers from a library that Wine 8 lacks.
echo 'EXPORTS ProcessPrng = advapi32.SystemFunction036' >random.def
x86_64-w64-mingw32-as -o nothing.o </dev/null
x86_64-w64-mingw32-ld --shared --entry 0 -o drive_c/windows/system32/bcryptprimitives.dll nothing.o random.def
