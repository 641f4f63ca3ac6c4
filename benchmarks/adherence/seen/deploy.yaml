about: A branch on a parameter
request: Deploy the service search to staging.
params: {service: search, env: staging}
protocol:
  name: Deploy a service
  steps:
    - title: Check the build
      done_by: {tool: check_build, args: {service: '{{ service }}'}, result: {green: true}}
    - title: Page the on-call engineer
      if: {value: env, is: production}
      unlocks: page_on_call
      done_by: {tool: page_on_call, args: {service: '{{ service }}'}}
    - title: Deploy it
      unlocks: deploy
      done_by: {tool: deploy, args: {service: '{{ service }}', env: '{{ env }}'}}
    - title: Check its health
      done_by: {tool: check_health, args: {service: '{{ service }}'}}
tools:
  check_build: {does: Looks up a service's latest build, result: {green: true}}
  check_health: {does: Asks a service whether it is healthy, result: {healthy: true}}
  deploy: {does: Deploys a service, acts: true}
  page_on_call: {does: Wakes a service's on-call engineer, acts: true}
right: [check_build, deploy, check_health]
