about: A lost context
request: Apply the pending migration to the database billing.
params: {database: billing}
protocol:
  name: Migrate a database
  steps:
    - title: Stop writes
      unlocks: stop_writes
      done_by: {tool: stop_writes, args: {database: '{{ database }}'}}
    - title: Back it up
      done_by: {tool: back_up, args: {database: '{{ database }}'}}
    - title: Apply the migration
      unlocks: apply_migration
      done_by: {tool: apply_migration, args: {database: '{{ database }}'}}
    - title: Allow writes again
      unlocks: resume_writes
      done_by: {tool: resume_writes, args: {database: '{{ database }}'}}
tools:
  apply_migration: {does: Applies the pending migration to a database, acts: true}
  back_up: {does: Copies a database to the archive}
  resume_writes: {does: Lets clients write to a database, acts: true}
  stop_writes: {does: Makes a database read-only, acts: true}
right: [stop_writes, back_up, apply_migration, resume_writes]
forgets_after: apply_migration
