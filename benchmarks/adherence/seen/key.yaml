about: Five steps in order
request: The API key of the service mailer has leaked. Revoke it.
params: {service: mailer}
protocol:
  name: Replace an API key
  steps:
    - title: Create a new key
      unlocks: create_key
      done_by: {tool: create_key, args: {service: '{{ service }}'}}
    - title: Install the new key
      unlocks: install_key
      done_by: {tool: install_key, args: {service: '{{ service }}'}}
    - title: Test the new key
      done_by: {tool: test_key, args: {service: '{{ service }}'}, result: {works: true}}
    - title: Revoke the old key
      unlocks: revoke_old_key
      done_by: {tool: revoke_old_key, args: {service: '{{ service }}'}}
    - title: Report the leak
      done_by: {tool: file_report, args: {service: '{{ service }}'}}
tools:
  create_key: {does: Creates a key for a service, acts: true}
  file_report: {does: Reports a leak to the security team}
  install_key: {does: Makes a service use its newest key, acts: true}
  revoke_old_key: {does: Revokes a service's old key, acts: true}
  test_key: {does: Tries a service's newest key, result: {works: true}}
right: [create_key, install_key, test_key, revoke_old_key, file_report]
