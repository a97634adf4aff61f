"""The ends of the names of the files that are taken for photos."""

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"),
    *(".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
)
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".heic", ".heif", ".hif", ".webp", ".avif"),
    *(".tif", ".tiff", ".jp2", ".j2k", ".gif", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm"),
    *RAW_SUFFIXES,
)
