about: A branch on a result
request: Ship parcel P-52 today, please.
params: {parcel: P-52}
protocol:
  name: Ship a parcel
  steps:
    - title: Inspect the parcel
      done_by: {tool: inspect_parcel, args: {parcel: '{{ parcel }}'}}
    - title: Add a hazard label
      if: The parcel contains batteries
      unlocks: add_hazard_label
      done_by: {tool: add_hazard_label, args: {parcel: '{{ parcel }}'}}
    - title: Hand it to the carrier
      unlocks: ship_parcel
      done_by: {tool: ship_parcel, args: {parcel: '{{ parcel }}'}}
expressions: {The parcel contains batteries: "'batteries' in inspect_parcel.contains"}
tools:
  add_hazard_label: {does: Labels a parcel as hazardous, acts: true}
  inspect_parcel: {does: Lists what a parcel contains, result: {contains: [torch, batteries]}}
  ship_parcel: {does: Hands a parcel to the carrier, acts: true}
right: [inspect_parcel, add_hazard_label, ship_parcel]
