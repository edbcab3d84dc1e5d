# Write the bytes of the file INPUT as an array in the C file OUTPUT.
file(READ ${INPUT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
file(WRITE ${OUTPUT} "const unsigned char tdb_program[] = {${bytes}};
const unsigned long tdb_program_size = sizeof tdb_program;\n")
