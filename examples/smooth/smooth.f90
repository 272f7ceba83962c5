! A classic function in Fortran. It needs no header: bind(c) gives it the name and the signature.
module smoothing
  use, intrinsic :: iso_c_binding
  implicit none
contains

  ! Replaces each value with the mean of those at most two places from it.
  subroutine moving_average(input, count, output) bind(c)
    integer(c_size_t), value :: count
    real(c_double), intent(in) :: input(count)
    real(c_double), intent(out) :: output(count)
    integer(c_size_t) :: i, first, last

    do i = 1, count
      first = max(i - 2, 1_c_size_t)
      last = min(i + 2, count)
      output(i) = sum(input(first:last)) / real(last - first + 1, c_double)
    end do
  end subroutine

  ! Takes and returns a size in bytes. Fortran's integers are signed, so that stays below 2 GiB.
  integer(c_int32_t) function smooth(input, bytes, output) bind(c)
    real(c_double), intent(in) :: input(*)
    integer(c_int32_t), value :: bytes
    real(c_double), intent(out) :: output(*)

    call moving_average(input, int(bytes / 8, c_size_t), output)
    smooth = bytes / 8 * 8
  end function

end module
