#include <table.h>
#include <value.h>
#if __has_include(<optional.h>)
#define HAS_OPTIONAL 1
#else
#define HAS_OPTIONAL 0
#endif
#if __has_include(<outside.h>)
#include <outside.h>
#else
#define OUTSIDE 0
#endif

int answer(void) { return VALUE + TABLE + OPTION + NUMBERS + SETTING + HAS_OPTIONAL + OUTSIDE; }
