#include "attribution/activity.h"

_Thread_local Activity activity;
FastPath fast_path = {.thread = NO_FAST_THREAD};
