#include "attribution/frame_notes.h"

FrameNote frame_notes[FRAME_NOTES];
