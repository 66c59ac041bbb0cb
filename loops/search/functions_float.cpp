#define REAL float
#define VARIANT " REAL=float"
#include "functions.h"
