#include "heap/graph.h"

Graph graph;
