#include "rows.h"

int main(void) { return rows_parse("a,b\n1\n", 6) != NULL; }
