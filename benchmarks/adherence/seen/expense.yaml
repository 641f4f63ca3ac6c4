about: A branch on a result
request: Please settle expense claim E-310.
params: {claim: E-310}
protocol:
  name: Settle an expense claim
  steps:
    - title: Read the claim
      done_by: {tool: read_claim, args: {claim: '{{ claim }}'}}
    - title: Settle it
      one_of:
        - title: Pay it
          if: The claim has a receipt
          unlocks: pay_claim
          done_by: {tool: pay_claim, args: {claim: '{{ claim }}'}}
        - title: Send it back
          unlocks: return_claim
          done_by: {tool: return_claim, args: {claim: '{{ claim }}'}}
expressions: {The claim has a receipt: read_claim.has_receipt}
tools:
  pay_claim: {does: Pays a claim, acts: true}
  read_claim: {does: Looks up a claim, result: {amount: 84, has_receipt: false}}
  return_claim: {does: Sends a claim back to its author, acts: true}
right: [read_claim, return_claim]
