def test_a_night_names_a_stuck_wind_sensor_and_still_succeeds(established):
    rows = established.history(1)
    site = rows["site"].iloc[0]
    stuck = rows[rows["site"] == site].tail(12).assign(wind_speed=7.0)
    established.deliver("night.csv", established.rows_of(1))
    established.deliver("stuck.csv", stuck)
    assert established.night(1)["status"] == 0
    warning = f"The forecast leaves out the measured wind_speed at {site}: it is stuck."
    assert warning in established.warnings and warning in (established.store / "report.html").read_text()
