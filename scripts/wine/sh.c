// Stands in for the sh through which git starts the other end of a local fetch, since MSYS's hangs under Wine.
// It runs one program with plain or single-quoted words, and refuses all else.
#include <process.h>
#include <stdio.h>
#include <wchar.h>

static int refuse(void) {
  fputs("sh: this stand-in runs only one simple command\n", stderr);
  return 127;
}

int wmain(int count, wchar_t **given) {
  static wchar_t program[4096], quoted[64][4096];
  const wchar_t *words[64] = {0};
  if (count < 3 || wcscmp(given[1], L"-c") || wcslen(given[2]) > 4000) return refuse();
  int word = 0;
  for (const wchar_t *at = given[2]; *at; word++) {
    if (word == 63) return refuse();
    wchar_t *to = quoted[word];
    words[word] = to;
    *to++ = L'"';
    for (int inQuotes = 0; *at && (inQuotes || *at != L' '); at++) {
      if (*at == L'\'') inQuotes = !inQuotes;
      else if (*at == L'"' || (!inQuotes && wcschr(L"|&;<>()$`*?\n", *at))) return refuse();
      else *to++ = !inQuotes && *at == L'\\' && at[1] ? *++at : *at;
    }
    if (word == 0) wcscpy(program, quoted[0] + 1);
    *to = L'"';
    while (*at == L' ') at++;
  }
  int status = _wspawnvp(_P_WAIT, program, words);
  return status < 0 ? refuse() : status;
}
