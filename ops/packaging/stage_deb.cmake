# Run by CPack on the staged files: what a Debian package has and `cmake --install` has not.
set(root ${CPACK_TEMPORARY_DIRECTORY})
file(COPY ${root}/usr/share/isocache/isocached.toml DESTINATION ${root}/etc/isocache)
file(RENAME ${root}/usr/share/doc/isocache/LICENSE ${root}/usr/share/doc/isocache/copyright)
file(GLOB pages ${root}/usr/share/man/man1/*.1)
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
