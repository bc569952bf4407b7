#include "ledger/ledger.h"

Ledger ledger;
