# The proofs of docs/transactions.md in their short forms; an argument makes each longer. They are
# plain programs, since Criterion cannot run under ThreadSanitizer.
add_library(proof_support OBJECT proof.c workload.c)
target_link_libraries(proof_support PUBLIC tensordb::static)

function(add_proof name)
  add_executable(proof_${name} ${name}.c)
  target_link_libraries(proof_${name} PRIVATE proof_support)
  add_test(NAME proof_${name} COMMAND proof_${name} ${ARGN})
  set_tests_properties(proof_${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

# The linker can reroute only the calls of what it links statically.
find_library(TDB_LMDB_ARCHIVE liblmdb.a REQUIRED)
function(intercept name)
  target_sources(proof_${name} PRIVATE intercept.c)
  target_link_libraries(proof_${name} PRIVATE tensordb::static ${TDB_LMDB_ARCHIVE})
  foreach(call malloc calloc realloc write writev pwrite fsync fdatasync)
    target_link_options(proof_${name} PRIVATE -Wl,--wrap=${call})
  endforeach()
endfunction()

add_proof(kills)
add_proof(power_loss)
add_proof(failures)
add_proof(full_disk)
add_proof(transfers)
add_proof(damage $<TARGET_FILE:tensordb>)
add_proof(space)
intercept(power_loss)
intercept(failures)
intercept(space)
