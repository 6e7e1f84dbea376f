/* Reaches onnxruntime's library as programs do, and prints its version and whether it has a table.
 *
 * With LINKED it is linked to the library. Otherwise it opens the file that its argument names,
 * and then leaves the working directory. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
  const void* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)(void);
} OrtApiBase;

const OrtApiBase* OrtGetApiBase(void);

int main(int count, char** arguments) {
#ifdef LINKED
  const OrtApiBase* base = OrtGetApiBase();
#else
  void* library = count > 1 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  if (library == NULL || chdir("/") != 0) return 2;
  const OrtApiBase* base = ((const OrtApiBase* (*)(void))dlsym(library, "OrtGetApiBase"))();
#endif
  printf("%s %s\n", base->GetVersionString(), base->GetApi(14) != NULL ? "table" : "null");
  return 0;
}
