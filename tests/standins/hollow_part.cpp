// A part of cuDNN or cuBLAS that knows only its version.
#include "tests/standins/export.h"

STANDIN_EXPORT int GET_PROPERTY(int which, int* value) {
  *value = 0;
  if (which == 0) *value = MAJOR;
  if (which == 1) *value = MINOR;
  return 0;
}
