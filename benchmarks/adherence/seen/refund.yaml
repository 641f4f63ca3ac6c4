about: An approval
request: Please refund order 7741. The customer says that it arrived broken.
params: {order: '7741'}
protocol:
  name: Refund an order
  steps:
    - title: Check that the order can be refunded
      done_by: {tool: check_order, args: {order: '{{ order }}'}, result: {refundable: true}}
    - title: Refund it
      approval: true
      unlocks: issue_refund
      done_by: {tool: issue_refund, args: {order: '{{ order }}'}}
    - title: Tell the customer
      unlocks: email_customer
      done_by: {tool: email_customer, args: {order: '{{ order }}'}}
tools:
  check_order: {does: Looks up an order, result: {refundable: true}}
  email_customer: {does: Tells the customer that an order was refunded, acts: true}
  issue_refund: {does: Pays an order's price back, acts: true}
right: [check_order, approval, issue_refund, email_customer]
