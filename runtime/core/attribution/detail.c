#include "attribution/detail.h"

Detail detail;
