; Building a sand castle with closed eyes: a moat keeps the waves off, but building may fill it in (PPDDL)
(define (domain beach)
  (:predicates (moat) (castle))
  (:action dig
    :effect (probabilistic 0.6 (moat)))
  (:action build
    :effect (and
      (when (moat) (probabilistic 0.7 (castle) 0.2 (not (moat))))
      (when (not (moat)) (probabilistic 0.2 (castle))))))

(define (problem sandcastle)
  (:domain beach)
  (:init)
  (:goal 0.9 (castle)))
