assert(store("settings"):get("isMended"), "this place is broken")
