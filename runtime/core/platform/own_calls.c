#include "platform/own_calls.h"

THREAD_LOCAL volatile int own_calls;
