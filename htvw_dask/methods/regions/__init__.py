"""Where in a photo a concept is: a linear detector over the cells of a grid."""
