"""A policy that uses every key."""

DESK = """\
kind: policy
name: Desk
where: session.user != 'robot'
facts:
  caller: {from: find_caller, value: result.id}
  loans: {from: [get_loan, renew], key: args.loan_id, if: has(result.due)}
  linted: {from: Bash(ruff *), value: true, initial: false, until: Edit(**)}
rules:
  - tool: [renew, waive_fee]
    require: loans[args.loan_id].reader == caller
    else: That loan is somebody else's.
  - tool: renew
    approval: user
  - tool: waive_fee
    limit: {max: 90, of: args.amount, per: session.user, within: 1d}
  - tool: waive_fee
    if: args.amount > 20
    approval: {by: ['@leads', ann], count: 2, expires: 1h}
  - {tool: Bash(git commit *), require: linted, else: Lint after your last edit.}
  - {tool: {tool: purge, args: {all: true}}, require: false}
examples:
  - calls: [{tool: waive_fee, args: {loan_id: '7', amount: 5}}]
    expect: refused
  - calls: [Bash(ruff check), Bash(git commit -m x)]
    expect: allowed
"""
