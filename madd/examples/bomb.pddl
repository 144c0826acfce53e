; One of four parcels holds a bomb. Dunking defuses it, and may clog the toilet (PPDDL)
(define (domain toilet)
  (:predicates (armed ?parcel) (clogged))
  (:action dunk
    :parameters (?parcel)
    :precondition (not (clogged))
    :effect (and (not (armed ?parcel)) (probabilistic 0.1 (clogged))))
  (:action flush
    :effect (not (clogged))))

(define (problem bomb)
  (:domain toilet)
  (:objects p1 p2 p3 p4)
  (:init (probabilistic 0.4 (armed p1) 0.3 (armed p2) 0.2 (armed p3) 0.1 (armed p4)))
  (:goal 0.8 (forall (?parcel) (not (armed ?parcel)))))
