# Turns the planner's steps into the list of calls that each tile goes through.

OPERATIONS = {
    kind.__name__: kind
    for kind in (
        Activate, Add, Affine, Attend, BatchNormalize, Broadcast, Concatenate, Convolve, Drop,
        LayerNormalize, Multiply, Pool, Recur, Rescale, Unfold, WideAffine,
    )
}

cdef enum Action:
    FORWARD
    BACKWARD
    GATHER
    SCORE  # hands the outputs over, and takes any built-in loss
    TAKE_GRADIENT  # of a custom loss
    GIVE_GRADIENT  # of the input
    # Each of these ends a stage: the whole batch comes this far before any tile goes on.
    SUMMARISE_FORWARD
    SUMMARISE_BACKWARD
    GIVE_OUTPUTS  # to a custom loss


cdef struct Call:
    Action action
    void* operation


cdef Operation place_operation(step, Layout layout, dict offsets):
    cdef Operation operation = OPERATIONS[type(step.operation).__name__](
        step.operation, layout, any([buffer is not None for buffer in step.dx])
    )
    absent = (None,) * MOST_INPUTS
    operation.xs = [offsets[buffer] for buffer in (step.x + absent)[:MOST_INPUTS]]
    operation.dxs = [offsets[buffer] for buffer in (step.dx + absent)[:MOST_INPUTS]]
    operation.x, operation.y, operation.dx = operation.xs[0], offsets[step.y], operation.dxs[0]
    operation.dy = offsets[step.dy]
    return operation


cdef list list_calls(request, buffers, Layout layout, dict offsets):
    """Pairs of an action and its operation, or None."""
    calls, operations = [(GATHER, None)], {}
    for step in buffers.forward:
        operations[step.number] = operation = place_operation(step, layout, offsets)
        calls += [(SUMMARISE_FORWARD, operation)] * step.operation.batch_wide
        calls.append((FORWARD, operation))
    calls.append((SCORE, None))
    if request.backward and request.custom_loss:
        calls += [(GIVE_OUTPUTS, None), (TAKE_GRADIENT, None)]
    for step in buffers.backward:
        if step.dy is None:
            calls.append((FORWARD, place_operation(step, layout, offsets)))
        else:
            operation = operations[step.number]
            calls += [(SUMMARISE_BACKWARD, operation)] * step.operation.batch_wide
            calls.append((BACKWARD, operation))
    return calls + [(GIVE_GRADIENT, None)] * request.input_gradient
