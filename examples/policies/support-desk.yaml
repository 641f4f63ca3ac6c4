kind: policy
name: Support desk
description: An agent may change only its caller's bookings, and pay out only within bounds.
facts:
  caller: {from: verify_caller, value: 'result.verified ? result.guest_id : null'}
  bookings: {from: [get_booking, cancel_booking], key: args.booking_id}
rules:
  - tool: [get_booking, cancel_booking, pay_back]
    require: caller != null
    else: Verify the caller first, with verify_caller.
  - tool: [cancel_booking, pay_back]
    require: args.booking_id in bookings && bookings[args.booking_id].guest_id == caller
    else: Look the booking up with get_booking. It must be the caller's own.
  - tool: cancel_booking
    require: bookings[args.booking_id].status == 'confirmed'
    else: Only a confirmed booking can be cancelled.
    approval: user
  - tool: pay_back
    require: args.amount > 0 && args.amount <= bookings[args.booking_id].paid
    else: Pay back no more than the guest has paid.
  - tool: pay_back
    limit: {max: 1, per: args.booking_id}
  - tool: pay_back
    limit: {max: 5000, of: args.amount, within: 1d}
    else: The desk has paid out all that it may today. Pass the caller to a colleague.
  - tool: pay_back
    if: args.amount > 150
    approval: {by: ['@supervisors'], expires: 2h}
examples:
  - calls:
      - {tool: verify_caller, result: {verified: false}}
      - {tool: get_booking, args: {booking_id: B1}}
    expect: refused
  - calls:
      - {tool: verify_caller, result: {verified: true, guest_id: 4}}
      - {tool: get_booking, args: {booking_id: B1}, result: {guest_id: 9, paid: 300}}
      - {tool: pay_back, args: {booking_id: B1, amount: 20}}
    expect: refused
  - calls:
      - {tool: verify_caller, result: {verified: true, guest_id: 4}}
      - {tool: get_booking, args: {booking_id: B1}, result: {guest_id: 4, paid: 300}}
      - {tool: pay_back, args: {booking_id: B1, amount: 20}}
    expect: allowed
  - calls:
      - {tool: verify_caller, result: {verified: true, guest_id: 4}}
      - {tool: get_booking, args: {booking_id: B1}, result: {guest_id: 4, paid: 300}}
      - {tool: pay_back, args: {booking_id: B1, amount: 299.5}}
    expect: asked
