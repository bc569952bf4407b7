#include "attribution/detail.h"

Detail detail;
StackRoom stack_room = {.allowed = LEAST_ROOM_FOR_STACKS};
