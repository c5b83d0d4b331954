"""Simulate an experiment: from a design to the recording that its sensors would give.

`experiment.simulate` is the entry point. It takes a `Design` (design.py, sections.py), finds the true motion
(motion.py), and passes that through the sensors. The motion comes from the robot's commands (protocols.py), the robot
(robots.py), and one of these subjects:

    one_joint        a single joint on a rotary actuator
    two_link         shoulder and elbow with stiffness, damping and any feedback; `batched` is its fast path
    compliant_grip   two links that hold the handle through a spring and a damper
    three_link       two links and a wrist that is not braced
    muscle_arm       two links driven by six muscles

integrator.py, planar.py, noise.py and compiling.py are their shared tools. sensitivities.py serves output error.
"""
