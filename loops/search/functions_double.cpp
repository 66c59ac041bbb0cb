#define REAL double
#define VARIANT " REAL=double"
#include "functions.h"
