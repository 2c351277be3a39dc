#include "core.h"

int answer(void) { return ANSWER; }
