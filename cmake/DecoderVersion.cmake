# Writes OUTPUT, which defines DecoderVersion() as a checksum of the files that LIST names.

file(STRINGS ${LIST} files)
set(checksums "")
foreach(file ${files})
  file(SHA256 ${file} checksum)
  string(APPEND checksums ${checksum})
endforeach()
string(SHA256 version "${checksums}")
file(WRITE ${OUTPUT} "namespace sureload {\nconst char* DecoderVersion() { return \"${version}\"; }\n}\n")
