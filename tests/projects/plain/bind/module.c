#include <value.h>

/* Python.h would take longer to compile than all the rest. A definition of zeros makes an empty module. */
extern void *PyModuleDef_Init(void *definition);
extern int answer(void);
static struct {
  long references;
  void *base[4];
  const char *name;
  void *rest[7];
} definition = {1, {0}, "_C", {0}};

void *PyInit__C(void) { return PyModuleDef_Init(&definition); }
int binding_answer(void) { return answer() + 1000 * VALUE + 0; }
