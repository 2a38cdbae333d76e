// A part of cuDNN 8. The stand-in's front library only needs it to load.
