! Each rank sends the next one the squares of its hundred numbers, and all add up what they got.  weft-run -n 4 squares

! The part of weft/weft.h that this program uses.
module weft
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int32_t), parameter :: weft_retry = 2, weft_sum = 1, weft_int64 = 7

  type, bind(c) :: weft_completion
    type(c_funptr) :: callback = c_null_funptr
    type(c_ptr) :: user = c_null_ptr, request = c_null_ptr
  end type

  type, bind(c) :: weft_send_options
    integer(c_size_t) :: struct_size = 0
    type(weft_completion) :: completion
    type(c_ptr) :: region = c_null_ptr
    integer(c_int32_t) :: immediate = 0, has_immediate = 0
  end type

  ! Only the leading fields: a struct that weft passes in may be longer.
  type, bind(c) :: weft_message
    integer(c_size_t) :: struct_size
    integer(c_int64_t) :: source
    type(c_ptr) :: data
    integer(c_size_t) :: size
    integer(c_int32_t) :: immediate, has_immediate
  end type

  interface
    type(c_ptr) function weft_last_error() bind(c)
      import
    end function

    integer(c_int64_t) function weft_peer_of(rank, worker) bind(c)
      import
      integer(c_int32_t), value :: rank, worker
    end function

    integer(c_int32_t) function weft_peer_rank(peer) bind(c)
      import
      integer(c_int64_t), value :: peer
    end function

    integer(c_int32_t) function weft_runtime_create(options, runtime) bind(c)
      import
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: runtime
    end function

    integer(c_int32_t) function weft_runtime_close(runtime) bind(c)
      import
      type(c_ptr), value :: runtime
    end function

    integer(c_int32_t) function weft_runtime_destroy(runtime) bind(c)
      import
      type(c_ptr), value :: runtime
    end function

    integer(c_int32_t) function weft_runtime_rank(runtime, rank) bind(c)
      import
      type(c_ptr), value :: runtime
      integer(c_int32_t), intent(out) :: rank
    end function

    integer(c_int32_t) function weft_runtime_size(runtime, size) bind(c)
      import
      type(c_ptr), value :: runtime
      integer(c_int32_t), intent(out) :: size
    end function

    integer(c_int32_t) function weft_runtime_worker(runtime, index, worker) bind(c)
      import
      type(c_ptr), value :: runtime
      integer(c_int32_t), value :: index
      type(c_ptr), intent(out) :: worker
    end function

    integer(c_int32_t) function weft_worker_group(worker, group) bind(c)
      import
      type(c_ptr), value :: worker
      type(c_ptr), intent(out) :: group
    end function

    integer(c_int32_t) function weft_on(group, id, handler, user, options) bind(c)
      import
      type(c_ptr), value :: group, user, options
      integer(c_int32_t), value :: id
      type(c_funptr), value :: handler
    end function

    integer(c_int32_t) function weft_send(group, peer, id, data, size, options) bind(c)
      import
      type(c_ptr), value :: group, data
      integer(c_int64_t), value :: peer
      integer(c_int32_t), value :: id
      integer(c_size_t), value :: size
      type(weft_send_options), intent(in) :: options
    end function

    integer(c_int32_t) function weft_quiesce(worker, timeout) bind(c)
      import
      type(c_ptr), value :: worker
      integer(c_int64_t), value :: timeout
    end function

    integer(c_int32_t) function weft_allreduce(group, op, type, values, result, count, options) bind(c)
      import
      type(c_ptr), value :: group, values, result, options
      integer(c_int32_t), value :: op, type
      integer(c_size_t), value :: count
    end function
  end interface

contains

  subroutine check(status)
    use, intrinsic :: iso_fortran_env, only: error_unit
    integer(c_int32_t), intent(in) :: status
    character(kind=c_char), pointer :: cause(:)
    interface
      integer(c_size_t) function strlen(text) bind(c)
        import
        type(c_ptr), value :: text
      end function
    end interface

    if (status <= weft_retry) return
    call c_f_pointer(weft_last_error(), cause, [strlen(weft_last_error())])
    write (error_unit, '(*(a))') 'squares: ', cause
    stop 1
  end subroutine
end module

module handlers
  use weft
  implicit none

  integer(c_int32_t), parameter :: squares_id = 1  ! the same in every process

  type, bind(c) :: receipt
    integer(c_int64_t) :: sum = 0
    integer(c_int32_t) :: source = -1, first = -1
  end type

contains

  subroutine on_squares(got, message) bind(c)
    type(receipt), intent(inout) :: got  ! the user pointer
    type(weft_message), intent(in) :: message
    integer(c_int64_t), pointer :: values(:)

    call c_f_pointer(message%data, values, [message%size / c_sizeof(0_c_int64_t)])
    got = receipt(sum(values), weft_peer_rank(message%source), message%immediate)
  end subroutine
end module

program squares
  use handlers
  implicit none

  integer, parameter :: count = 100
  type(c_ptr) :: runtime, worker, job
  integer(c_int32_t) :: rank, ranks, first, i
  integer(c_int64_t), target :: values(count), total
  type(receipt), target :: got
  type(weft_send_options) :: options

  call check(weft_runtime_create(c_null_ptr, runtime))  ! finds its launcher, and picks a provider
  call check(weft_runtime_rank(runtime, rank))
  call check(weft_runtime_size(runtime, ranks))
  call check(weft_runtime_worker(runtime, 0, worker))
  call check(weft_worker_group(worker, job))
  call check(weft_on(job, squares_id, c_funloc(on_squares), c_loc(got), c_null_ptr))

  first = rank * count + 1
  values = [(int(i, c_int64_t)**2, i = first, first + count - 1)]
  options%struct_size = c_sizeof(options)
  options%immediate = first
  options%has_immediate = 1
  call check(weft_send(job, weft_peer_of(mod(rank + 1, ranks), 0), squares_id, c_loc(values), c_sizeof(values), &
                       options))
  call check(weft_quiesce(worker, huge(0_c_int64_t)))  ! returns once every message has been handled

  call check(weft_allreduce(job, weft_sum, weft_int64, c_loc(got%sum), c_loc(total), 1_c_size_t, c_null_ptr))
  print '(5(a, i0))', 'squares: rank ', rank, ' got ', got%sum, ' of ', total, ' from rank ', got%source, &
    ', starting at ', got%first

  call check(weft_runtime_close(runtime))
  call check(weft_runtime_destroy(runtime))
end program
