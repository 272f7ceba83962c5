int defined_elsewhere(void) { return 1; }
