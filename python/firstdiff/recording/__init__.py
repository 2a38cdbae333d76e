"""Records a script. `session` puts `intercept` in place, which passes each call to `stream`."""
