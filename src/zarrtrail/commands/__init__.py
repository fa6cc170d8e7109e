"""One module for each public function: arguments in, result out. They share only `arguments`."""
