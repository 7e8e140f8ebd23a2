# Writes OUTPUT, which defines CodeVersion() as a checksum of the files that LIST names.

file(STRINGS ${LIST} files)
set(checksums "")
foreach(file ${files})
  file(SHA256 ${file} checksum)
  string(APPEND checksums ${checksum})
endforeach()
string(SHA256 version "${checksums}")
file(WRITE ${OUTPUT} "namespace sureload {\nconst char* CodeVersion() { return \"${version}\"; }\n}\n")
