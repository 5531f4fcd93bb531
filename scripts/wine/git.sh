# Builds git.exe in $1/bin from Debian's source, since neither Debian nor conda-forge offers a native Windows git here.
# It lacks what Git for Windows adds: a real sh, and so hooks and filters, and core.longpaths.
set -euo pipefail
mkdir -p "$1"/{bin,libexec/git-core,source/lists/partial}
x86_64-w64-mingw32-gcc -municode -s -o "$1/libexec/git-core/sh.exe" "$(dirname "$0")/sh.c"
cd "$1/source"

# The machine's own apt sources, as sources of source code, with lists of their own.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' 'Component: main' | sort -u >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/lists"
  -o "Dir::Cache=$PWD/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" source --download-only git
tar --extract --strip-components 1 --file git_*.orig.tar.xz
# MinGW's headers have names in lower case.
for name in NTSecAPI.h Psapi.h tlHelp32.h; do echo "#include <${name,,}>" >"$name"; done

make --silent --jobs "$(nproc)" git.exe uname_S=MINGW uname_R=3 MSYSTEM=MINGW64 CFLAGS='-O0 -w' LDFLAGS='-static -s' \
  CC=x86_64-w64-mingw32-gcc AR=x86_64-w64-mingw32-ar RC='x86_64-w64-mingw32-windres -O coff' prefix=/git \
  NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_ICONV=1 NO_OPENSSL=1 NEEDS_LIBICONV= USE_LIBPCRE= HAVE_LIBCHARSET_H= \
  USE_GETTEXT_SCHEME= USE_NED_ALLOCATOR= INTERNAL_QSORT=1
for name in bin/git libexec/git-core/git{,-upload-pack,-receive-pack}; do ln git.exe "$1/$name.exe"; done
mkdir -p "$1/share/git-core/templates/"{hooks,info}
rm -r "$1/source"
