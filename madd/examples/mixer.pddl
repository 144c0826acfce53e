; A shower with a stiff tap and a stiff dial to set (PPDDL; the same problem as the warehouse)
(define (domain mixer)
  (:requirements :negative-preconditions :conditional-effects :probabilistic-effects :rewards)
  (:predicates (running) (warm) (hot))
  (:action open-tap
    :precondition (not (running))
    :effect (and (decrease (reward) 1) (probabilistic 0.8 (running))))
  (:action close-tap
    :precondition (running)
    :effect (and (decrease (reward) 1) (probabilistic 0.8 (not (running)))))
  (:action turn-up
    :precondition (not (hot))
    :effect (and (decrease (reward) 1)
                 (probabilistic 0.8 (and (warm) (when (warm) (hot))))))
  (:action turn-down
    :precondition (warm)
    :effect (and (decrease (reward) 1)
                 (probabilistic 0.8 (and (not (hot)) (when (not (hot)) (not (warm))))))))

(define (problem mixer)
  (:domain mixer)
  (:init)
  (:goal (and (running) (hot)))
  (:metric maximize (reward)))
