"""One module for each public function: arguments in, result out. None imports another."""
