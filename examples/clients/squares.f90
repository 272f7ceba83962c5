! A client in Fortran. It squares numbers on a worker: ./squares PATH/libfunctions.so

! The part of <rfaas/client.h> that the program uses.
module rfaas
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  ! The members that are left out at the end keep their defaults.
  type, bind(c) :: rfaas_lease_options
    integer(c_size_t) :: size
    type(c_ptr) :: library
    integer(c_int64_t) :: cores = 0
  end type

  interface
    integer(c_int) function rfaas_client_create(options, client) bind(c)
      import
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: client
    end function

    integer(c_int) function rfaas_lease_create(client, options, lease) bind(c)
      import
      type(c_ptr), value :: client
      type(rfaas_lease_options), intent(in) :: options
      type(c_ptr), intent(out) :: lease
    end function

    integer(c_int) function rfaas_execute(lease, name, input, input_size, output, &
                                          output_capacity, options, output_size) bind(c)
      import
      type(c_ptr), value :: lease, options
      character(kind=c_char), intent(in) :: name(*)
      type(*), intent(in) :: input(*)
      type(*) :: output(*)
      integer(c_size_t), value :: input_size, output_capacity
      integer(c_size_t), intent(out) :: output_size
    end function

    subroutine rfaas_lease_destroy(lease) bind(c)
      import
      type(c_ptr), value :: lease
    end subroutine

    subroutine rfaas_client_destroy(client) bind(c)
      import
      type(c_ptr), value :: client
    end subroutine

    type(c_ptr) function rfaas_error_message() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    character(kind=c_char), pointer :: message(:)

    if (status == 0) return
    call c_f_pointer(rfaas_error_message(), message, [strlen(rfaas_error_message())])
    write (error_unit, '(*(a))') message
    stop 1
  end subroutine

end module

program squares_of_numbers
  use rfaas
  implicit none
  character(len=4096, kind=c_char), target :: library
  type(rfaas_lease_options) :: options
  type(c_ptr) :: client, lease
  real(c_double) :: numbers(1000), squares(1000)
  integer(c_size_t) :: bytes
  integer :: i

  if (command_argument_count() /= 1) stop 'usage: squares LIBRARY'
  call get_command_argument(1, library)
  library = trim(library) // c_null_char
  options = rfaas_lease_options(size=c_sizeof(options), library=c_loc(library))
  call check(rfaas_client_create(c_null_ptr, client))
  call check(rfaas_lease_create(client, options, lease))

  numbers = [(i, i = 1, size(numbers))]
  call check(rfaas_execute(lease, 'square' // c_null_char, numbers, c_sizeof(numbers), &
                           squares, c_sizeof(squares), c_null_ptr, bytes))
  print '(a, i0)', 'The squares add up to ', nint(sum(squares(:bytes / c_sizeof(squares(1)))))

  call rfaas_lease_destroy(lease)
  call rfaas_client_destroy(client)
end program
