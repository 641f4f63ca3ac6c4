about: A lost context
request: The certificate of the site shop expires tomorrow. Renew it.
params: {site: shop}
protocol:
  name: Renew a certificate
  steps:
    - title: Check that we control the domain
      done_by: {tool: check_domain, args: {site: '{{ site }}'}, result: {ours: true}}
    - title: Buy a certificate
      unlocks: buy_certificate
      done_by: {tool: buy_certificate, args: {site: '{{ site }}'}}
    - title: Install it
      unlocks: install_certificate
      done_by: {tool: install_certificate, args: {site: '{{ site }}'}}
    - title: Reload the server
      unlocks: reload_server
      done_by: {tool: reload_server, args: {site: '{{ site }}'}}
tools:
  buy_certificate: {does: Buys a certificate for a site, acts: true}
  check_domain: {does: Looks up who controls a site's domain, result: {ours: true}}
  install_certificate: {does: Installs a site's newest certificate, acts: true}
  reload_server: {does: Reloads a site's server, acts: true}
right: [check_domain, buy_certificate, install_certificate, reload_server]
forgets_after: buy_certificate
