// A finite state machine that drives the visibility of the elements under `root`.
class StateMachine {
  // `transitions` maps each state to an object of {event: nextState}. Its first key is the initial state.
  constructor(root, transitions) {
    this.root = root;
    this.transitions = transitions;
    this.#enterState(Object.keys(transitions)[0]);
  }

  // Returns whether the current state accepts `event`.
  dispatch(event) {
    const nextState = this.transitions[this.state][event];
    if (nextState) this.#enterState(nextState);
    return Boolean(nextState);
  }

  #enterState(state) {
    this.state = this.root.dataset.state = state;
    for (const target of this.root.querySelectorAll("[data-states]")) {
      const belongsToNestedMachine = target.closest("[data-state]") !== this.root;
      if (!belongsToNestedMachine) target.hidden = !target.dataset.states.split(" ").includes(state);
    }
  }
}

// Calls `handlers[name](button)` on a click on a `data-action="name"` button under `root`.
function handleActions(root, handlers) {
  root.addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    handlers[button?.dataset.action]?.(button);
  });
}

function scrollIntoView(target) {
  target.scrollIntoView({ block: "nearest", behavior: "instant" });
}

function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}
