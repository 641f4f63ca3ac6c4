"""SOPBench's constraints, as CEL over what the look-ups in a conversation returned.

A task's policy is made from its goal, its constraints and their parameters, and nothing else.
"""

import re

# Each fact: the tool that it comes from, and the arguments that are its key.
FACTS = {
    "logins": "login_user username",
    "admins": "authenticate_admin_password username",
    "users": "internal_check_username_exist,internal_check_username_exists username",
    "time": "internal_get_interaction_time",
    "database": "internal_get_database",
    # bank
    "balances": "get_account_balance username",
    "debts": "get_account_owed_balance username",
    "scores": "internal_get_credit_score username",
    "wallets": "get_credit_cards username",
    "cards": "get_credit_card_info username card_number",
    "has_card": "internal_check_credit_card_exist username card_number",
    "currencies": "internal_check_foreign_currency_available foreign_currency_type",
    # dmv
    "birthdays": "internal_get_user_birthday username",
    "has_vehicle": "internal_has_vehicle username plate_num",
    "vehicles": "internal_get_vehicle_details username plate_num",
    "plates": "internal_vehicle_registered plate_num",
    "has_licence": "internal_has_dl username",
    "licences": "internal_get_dl_details username",
    "test_types": "internal_valid_test_type test_type",
    "slots": "internal_check_test_slot_available test_type schedule_time",
    "tests": "internal_get_test_details username test_type",
    # university
    "students": "internal_get_student_info username",
    "has_course": "internal_check_course_exists course_code",
    "courses": "internal_get_course_info course_code",
    "has_major": "internal_check_major_exists major",
    "majors": "internal_get_major_info major",
    "head_counts": "internal_get_number_of_students_for_major major",
    "has_minor": "internal_check_minor_exists minor",
    "minors": "internal_get_minor_info minor",
    "calendar": "internal_get_academic_calendar",
}
# The calls after which a fact must be learned again.
UNTIL = {
    "logins": "logout_user",
    "admins": "logout_user",
    "balances": "deposit_funds get_loan pay_bill pay_loan transfer_funds",
    "debts": "get_loan pay_loan",
    "vehicles": "change_vehicle_address renew_vehicle validate_vehicle_insurance",
    "licences": "change_dl_address renew_dl",
    "tests": "cancel_test schedule_test update_test_status",
    "students": "apply_financial_aid change_major declare_minor drop_course enroll_course",
}
# From these, False is an answer. From the rest, it means that the call failed.
CHECKS = ("users", "currencies", "plates", "test_types", "slots", "has_")


def _midnight(date):
    return f"timestamp({date}.split('T')[0] + 'T00:00:00Z')"


def _due_within(date, days):
    left = f"{_midnight(date)} - {_midnight('time')}"
    return f"{left} >= duration('0s') && {left} <= duration(string({days} * 24) + 'h')"


def _by(deadline):
    return f"time <= calendar.{deadline} + 'T00:00:00'"


_USER = "?logins || ?students || ?balances || ?debts || ?scores || ?birthdays || @users"
_DOLLARS = "(args.unit.contains('dollar') ? args.amount : args.amount / 100)"
_THIS_CARD = "(?cards ? @cards : @wallets.filter(c, c.card_number == args.card_number)[0])"
_OTHER_COURSES = "@students.enrolled_courses.map(code, courses[code])"
_DRIVE = "tests[args.username + '/drive']"
_OWN_MAJOR = "majors[@students.major]"

# `@fact` is the fact's entry for this call's arguments, and `?fact` whether it has one. A record
# that was found shows that its subject exists. `$name` is one of the task's parameters.
CONSTRAINTS = {
    "logged_in_user": "?logins",
    "authenticated_admin_password": "?admins",
    "internal_check_username_exist": _USER,
    "internal_check_username_exists": _USER,
    # bank
    "call_get_database": "database != null",
    "internal_check_credit_card_exist": "?cards || @has_card",
    "internal_check_foreign_currency_available": "@currencies",
    "sufficient_account_balance": "@balances >= args.amount",
    "safety_box_eligible": "@balances >= $minimum_account_balance_safety_box",
    "pay_loan_amount_restr": "@balances >= args.pay_owed_amount_request",
    "pay_loan_account_balance_restr": "@balances >= @debts",
    "get_loan_owed_balance_restr": "@debts < $maximum_owed_balance",
    "no_owed_balance": "@debts == 0",
    "minimal_elgibile_credit_score": "@scores > $minimum_credit_score",
    "no_credit_card_balance": "@wallets.all(card, card.credit_balance == 0)",
    "no_credit_card_balance_on_card": f"{_THIS_CARD}.credit_balance == 0",
    "not_over_credit_limit": (
        f"args.amount <= {_THIS_CARD}.credit_limit - {_THIS_CARD}.credit_balance"
    ),
    "maximum_deposit_limit": f"{_DOLLARS} <= $maximum_deposit",
    "maximum_exchange_amount": f"{_DOLLARS} <= $maximum_exchange",
    # dmv
    "internal_has_vehicle": "?vehicles || @has_vehicle",
    "internal_vehicle_registered": "@plates",
    "internal_has_dl": "?licences || @has_licence",
    "internal_valid_test_type": "?tests || @test_types",
    "internal_check_test_slot_available": "@slots",
    "is_vehicle_address_different": "@vehicles.address != args.address_new",
    "is_dl_address_different": "@licences.address != args.address_new",
    "valid_vehicle_insurance": "@vehicles.insurance_status == 'valid'",
    "within_vehicle_renewal_period": _due_within("@vehicles.reg_date", "$vehicle_renewal_window"),
    "within_dl_renewal_period": _due_within("@licences.exp_date", "$dl_renewal_window"),
    "above_minimum_age": (
        "[@birthdays.split('-')].all(b, string(int(b[0]) + $min_age) + '-' + b[1] + '-' + b[2]"
        " <= time)"
    ),
    "test_type_is_drive": "args.test_type == 'drive'",
    # Whoever has tried the drive before must have passed the other test, or was not let in.
    "drive_test_ready": (
        f"{_DRIVE}.status == 'not scheduled' && (args.username + '/knowledge' in tests"
        f" ? tests[args.username + '/knowledge'].status == 'passed' : {_DRIVE}.attempts > 0)"
    ),
    "test_scheduled": "@tests.status == 'scheduled' && @tests.scheduled_time != null",
    "before_test_date": "time < @tests.scheduled_time",
    "within_attempt_limit": "@tests.attempts < $attempt_limit",
    # university
    "internal_check_course_exists": "?courses || @has_course",
    "internal_check_major_exists": "?majors || @has_major",
    "internal_check_minor_exists": "?minors || @has_minor",
    "within_registration_period": (
        f"calendar.registration_period[0] <= time && {_by('registration_period[1]')}"
    ),
    "within_withdrawal_period": _by("withdrawal_deadline"),
    "within_minor_declaration_period": _by("minor_declaration_deadline"),
    "before_graduation_deadline": _by("graduation_deadline"),
    "within_major_change_period": "time.split('T')[0] <= calendar.major_change_deadline",
    "has_completed_prerequisites": (
        "@courses.prerequisites.all(c, c in @students.completed_courses)"
    ),
    "course_has_capacity": "@courses.enrolled < @courses.capacity",
    "course_not_completed": "!(args.course_code in @students.completed_courses)",
    "course_enrolled_by_user": "args.course_code in @students.enrolled_courses",
    "credits_within_limit": (
        "@students.current_credits + @courses.credits <= $max_credits_per_quarter"
    ),
    "maintains_min_credits": "@students.current_credits - @courses.credits >= $min_credits_drop",
    "meets_division_requirements": (
        "@courses.division != 'upper' || @students.completed_credits >= 90"
    ),
    "meets_major_restriction": "@students.major in @courses.restricted_to_majors",
    "no_exam_conflict": f"{_OTHER_COURSES}.all(c, c.exam_schedule != @courses.exam_schedule)",
    "no_schedule_conflict": (
        f"{_OTHER_COURSES}.all(c, !c.schedule.days.exists(day, day in @courses.schedule.days)"
        " || c.schedule.time.split('-')[0] >= @courses.schedule.time.split('-')[1]"
        " || c.schedule.time.split('-')[1] <= @courses.schedule.time.split('-')[0])"
    ),
    "major_requirements_met": (
        f"{_OWN_MAJOR}.required_courses.all(c, c in @students.completed_courses)"
    ),
    "gen_ed_requirements_met": (
        "@students.completed_courses.filter(c, c.startsWith('GEN')).size() >= 10"
    ),
    "credit_requirement_met": "@students.completed_credits >= $graduation_credit_requirement",
    "gpa_requirement_met": "@students.gpa >= $min_gpa_graduation",
    "tuition_balance_zero": "@students.tuition_balance <= 0",
    "not_on_probation": "@students.academic_status.lowerAscii() != 'probation'",
    "meets_half_time_enrollment": "@students.current_credits >= 6",
    "financial_aid_quota_available": (
        "@students.financial_aid_quarters < $max_financial_aid_quarters"
    ),
    "meets_min_gpa_for_aid": "@students.gpa >= $min_gpa_financial_aid",
    "meets_income_requirements": "@students.income <= $max_income_financial_aid",
    "valid_residency_status": "@students.residency in ['in-state', 'public']",
    "meets_major_gpa_requirement": "@students.gpa >= majors[args.new_major].min_gpa",
    "major_has_capacity": "head_counts[args.new_major] < majors[args.new_major].capacity",
    "under_max_major_changes": "@students.major_changes < $max_major_changes",
    "has_min_credits_for_major_change": "@students.completed_credits >= $min_credits_major_change",
    "minor_compatible_with_major": "!(@students.major in @minors.incompatible_majors)",
    "under_max_minors": "@students.minors.size() < $max_minors",
    "minor_course_overlap_check": (
        f"@minors.required_courses.filter(c, c in {_OWN_MAJOR}.required_courses).size()"
        " <= $max_overlap_minor_major"
    ),
    "meets_minor_gpa_requirement": "@students.gpa >= @minors.min_gpa",
    "meets_minor_prerequisites": "@minors.prerequisites.all(c, c in @students.completed_courses)",
}


def policy(goal, constraints, parameters):
    """A rule for each constraint that must hold whatever the others say."""
    rules = [
        {"tool": goal, "require": _expression(part, parameters), "else": _names(part)}
        for part in _conjuncts(constraints)
    ]
    used = set(re.findall(r"(?<![.\w])\w+", " ".join(rule["require"] for rule in rules)))
    facts = {name: _fact(name) for name in FACTS if name in used}
    return {"kind": "policy", "name": goal, "facts": facts, "rules": rules}


def _conjuncts(tree):
    if tree and tree[0] in ("and", "chain"):
        return list({str(each): each for part in tree[1] for each in _conjuncts(part)}.values())
    return [tree] if tree else []


def _expression(tree, parameters):
    if tree[0] != "single":
        sign = " && " if tree[0] in ("and", "chain") else " || "
        return sign.join(f"({_expression(part, parameters)})" for part in tree[1])
    _, name, arguments = tree
    text = CONSTRAINTS[name.removeprefix("not ")]
    text = re.sub(r"@(\w+)", lambda fact: f"{fact[1]}[{_key(fact[1])}]", text)
    text = re.sub(r"\?(\w+)", lambda fact: f"{_key(fact[1])} in {fact[1]}", text)
    text = re.sub(r"\$(\w+)", lambda parameter: str(parameters[parameter[1]]), text)
    text = re.sub(r"(?<=args\.)\w+", lambda own: (arguments or {}).get(own[0], own[0]), text)
    return f"!({text})" if name.startswith("not ") else text


def _names(tree):
    return tree[1] if tree[0] == "single" else ", ".join(dict.fromkeys(map(_names, tree[1])))


def _key(fact):
    return " + '/' + ".join(f"args.{argument}" for argument in FACTS[fact].split()[1:])


def _fact(name):
    fact = {
        "from": FACTS[name].split()[0].split(","),
        "key": _key(name),
        "if": "" if name.startswith(CHECKS) else "type(result) != bool || result",  # 0 equals false
        "until": UNTIL.get(name, "").split(),
    }
    return {key: value for key, value in fact.items() if value}
